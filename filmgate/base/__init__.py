"""What every other package needs: errors, messages to the user, and hashes."""
