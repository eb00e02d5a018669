"""The operator's web page. Its templates are in pages/templates/desk."""
