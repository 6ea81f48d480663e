from seamline.config.http import ApiUrl, Auth, Headers, as_sent, is_private  # FORWARD
from seamline.sources.api import Paging  # FORWARD

__all__ = ["ApiUrl", "Auth", "Headers", "Paging", "as_sent", "is_private"]
