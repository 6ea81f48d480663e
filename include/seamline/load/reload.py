from seamline.load.undo import reload as reload  # FORWARD
