// Package condition keeps a set of conditions on one Node.
//
// Callers tell a [Manager] what is true, as often as they like. The Manager
// decides when to write, and puts back what others change. It needs permission
// to patch nodes/status and to watch nodes.
//
// # Guarantees
//
//   - Set and Remove never wait for the network, and work before Run. A change
//     that they accept is stored or superseded, or else Run returns an error.
//   - The first change goes out at once, and changes that arrive meanwhile share
//     the next write. A type that keeps changing causes 3 prompt writes and then
//     one every 5 seconds. In all there are at most 5 writes in a burst, and
//     then one a second.
//   - The transition time moves only when the status changes. The first status
//     of a type takes the Node's transition time if the Node has that status.
//   - Only types that were set or removed are written. Other conditions keep
//     their content and their order.
//   - A condition that someone changes or removes is put back at once. After 4
//     such repairs in quick succession the Manager backs off, and Err says so.
//   - One write is in flight at a time, for at most 10 seconds. A failure is
//     retried for ever, with a backoff that neither Set nor Flush can shorten.
//   - Every method is safe for concurrent use, also from OnTransition.
package condition
