"""The scoring worker: `turnprint guard worker`."""
