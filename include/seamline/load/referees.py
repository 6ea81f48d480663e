from seamline.load.dedupe import Deduper as Referee, open_deduper as open_referee  # FORWARD  # noqa: F401, I001
