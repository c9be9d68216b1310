// The WebSocket to the monitor, kept up for as long as the page is open.

const RETRY_MS = 1000;
const SILENT_MS = 5000; // a status comes several times a second

// `onState` gets "up", "down" or "refused". Returns the function that sends, which says whether it could.
export function connect(onMessage, onState) {
  let socket, silence;

  function open() {
    socket = new WebSocket(`ws://${location.host}/ws${location.search}`);
    socket.onmessage = ({ data }) => {
      clearTimeout(silence);
      silence = setTimeout(() => onState("down"), SILENT_MS);
      onState("up");
      onMessage(JSON.parse(data));
    };
    socket.onclose = async () => {
      clearTimeout(silence);
      onState("down");
      // A WebSocket does not say why it was turned away; a plain request does.
      const answer = await fetch(`/${location.search}`).catch(() => null);
      if (answer?.status === 403) onState("refused");
      else setTimeout(open, RETRY_MS);
    };
  }

  open();
  return (message) => {
    if (socket.readyState !== WebSocket.OPEN) return false;
    socket.send(JSON.stringify(message));
    return true;
  };
}
