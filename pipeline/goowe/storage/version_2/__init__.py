"""From version 1 to version 2. A migration spells out what it needs, as the code around it moves on."""
