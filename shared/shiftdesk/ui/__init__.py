"""What browsers are sent: design tokens, the run view, and the run inspector that hosts it."""
