from seamline.lake.inbox import Repeats as Repeats  # FORWARD
