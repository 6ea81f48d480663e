from seamline.formats.values import Numeral as Numeral, as_json as as_json, as_text as as_text, json_lines as json_lines  # FORWARD # noqa: I001, E501 # fmt: skip
