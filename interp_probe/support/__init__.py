"""What every layer uses: storage, progress, threads, words and statistics."""
