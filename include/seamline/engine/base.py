from seamline.engine.parts import OpenLake as OpenLake, scan as scan  # FORWARD  # noqa: I001
