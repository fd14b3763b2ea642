"""Large models: version 2 of the container, attachments, drafts, and wide weights."""
