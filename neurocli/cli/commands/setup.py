from neurocli.api.setup import steps_left
from neurocli.cli import options as opt
from neurocli.records.notices import tell

app = opt.new_app()


@app.command()
def setup() -> None:
    """Find your headset, fit it, calibrate it, and see a first result.

    Examples:
      neuro setup
    """
    tell(f"Still to do: {', '.join(steps_left()) or 'nothing'}")
