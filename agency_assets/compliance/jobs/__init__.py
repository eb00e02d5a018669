"""Between the operator and a home: controls, alerts and messages."""
