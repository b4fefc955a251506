"""Built-in actions. `family.verb` is the function `verb(call)` of the module that `dispatch` names."""
