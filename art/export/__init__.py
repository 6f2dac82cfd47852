"""Result tables as spreadsheets and charts."""
