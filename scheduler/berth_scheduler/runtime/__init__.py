"""What every long-running process needs: health, logging and the garbage collector."""
