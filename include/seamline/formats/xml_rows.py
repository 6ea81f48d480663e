from seamline.formats.records.xml import read_document as read_document  # FORWARD
