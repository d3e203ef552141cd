"""How what a party scores differs from what it trained on. None of it leaves the party."""
