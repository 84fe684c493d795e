"""Signal plumbing: the block STFT, sample formats, and what the kernels are built from."""
