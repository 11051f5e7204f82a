"""From the queue in memory, through the spool on disk, to a sender."""
