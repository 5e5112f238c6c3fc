"""What the assembler can do."""
