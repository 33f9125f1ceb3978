"""Node + target + choice → kernel bodies and launches."""
