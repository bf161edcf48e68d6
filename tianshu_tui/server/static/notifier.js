// A service worker that opens the task whose notification was tapped.

self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(clients.openWindow(`/tasks/${event.notification.tag}`));
});
