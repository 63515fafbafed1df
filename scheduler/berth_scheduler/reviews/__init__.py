"""What it takes to answer admission reviews, for the webhook and the scheduler alike."""
