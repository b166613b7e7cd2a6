"""How do figures look, on the dashboard and in the report?

`cells` turns values into the cells of a table, and the three files of `tables` build the tables that both show. `html`
then renders them through the templates in this folder, and `spreadsheet` writes them as CSV. `colours` and `axes` make
all charts look alike.
"""
