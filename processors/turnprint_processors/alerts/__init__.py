"""One alert for each new or reopened cause, to each target, however many senders run and restart."""
