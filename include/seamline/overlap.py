from seamline.engine import hand_over as hand_over  # FORWARD
