name: fehlberg
