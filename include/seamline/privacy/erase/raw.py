from seamline.privacy.filter.raw import mentions_erased as mentions_erased  # FORWARD
