from seamline.engine.spark.cluster import Cluster as Cluster, open_cluster as open_cluster  # FORWARD  # noqa: I001
