"""An Apache Spark cluster, reached through Spark Connect.

Executors import `executor`, `places` and `sealing`, and must not pay for the client, so this file imports nothing.
"""
