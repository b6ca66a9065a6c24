"""Infrastructure without domain knowledge: errors, logging, atomic files, processes and the web set-up."""
