"""The parse stage: landed files become typed history and rejects. Start with `arrivals`."""
