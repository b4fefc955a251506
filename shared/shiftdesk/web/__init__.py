"""What the HTTP faces have in common. Only `app` and `function` import FastAPI or Mangum."""
