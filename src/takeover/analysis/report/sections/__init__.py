"""The report's sections. Each adds its text, tables and figures to a `ReportBuilder`."""
