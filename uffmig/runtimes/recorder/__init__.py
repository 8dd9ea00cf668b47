"""The recorder that runs on the old host, and the folder that takes it there."""
