from seamline.load.deliveries import Inputs as Inputs  # FORWARD
