from neurocli.api import devices as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.views.summaries import device_table

app = opt.new_app()


@app.command()
def devices(json: opt.Json = False, text: opt.Text = False) -> None:
    """List the sources that neuro start takes: the simulators and BrainFlow's boards.

    Examples:
      neuro devices
      neuro devices | jq -r .name
    """
    Output(json, text).emit_table(api.devices(), device_table)
