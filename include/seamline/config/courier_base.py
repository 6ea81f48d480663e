from seamline.config.couriers import PullCourier as PullCourier  # FORWARD
