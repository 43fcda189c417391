"""What a fit finds: equations with their uncertainty, as text and tables, scored and forecast."""
