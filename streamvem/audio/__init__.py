"""Audio's ways in and out of the machine: files and devices."""
