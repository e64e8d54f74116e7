"""The one exception that means "fix your input", as opposed to a fault in the library."""


class UserError(ValueError):
    """A mistake in data, configuration or usage. The message names the cause and the fix."""
