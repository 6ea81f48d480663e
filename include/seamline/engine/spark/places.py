from seamline.engine.spark.executor import PortableStore as Place  # FORWARD  # noqa: F401
