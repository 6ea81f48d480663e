from seamline.runner.maintenance import leftovers as leftovers  # FORWARD
