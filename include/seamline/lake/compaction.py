from seamline.lake.maintenance import compact as compact  # FORWARD
