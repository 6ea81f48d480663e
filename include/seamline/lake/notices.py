from seamline.lake.runs import (
    claim_alert,  # FORWARD
    delete_old_alerts,  # FORWARD
    release_alerts,  # FORWARD
)

claim = claim_alert  # FORWARD
release = release_alerts  # FORWARD
sweep_notices = delete_old_alerts  # FORWARD
