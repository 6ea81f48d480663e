"""What users are shown of a run: people, explanations, quality and accuracy."""
