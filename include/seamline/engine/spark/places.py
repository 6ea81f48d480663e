from seamline.engine.spark.executor import PortableStore

Place = PortableStore  # FORWARD
