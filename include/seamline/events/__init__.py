"""From events to users, the visits that brought them, and the credit that each visit gets."""
