"""Between the operator and a home: controls, alerts, messages, tax lines and key figures."""
