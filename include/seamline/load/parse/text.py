from seamline.load.parse.cells import as_text as as_text  # FORWARD
