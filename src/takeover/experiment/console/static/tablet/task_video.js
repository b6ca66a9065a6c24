// Plays a task's videos, and tests whether this browser can decode them.
import { createElement } from "/shared/page.js";

const DECODING_TEST_TIMEOUT_MS = 10_000;

function formatVideoPath(taskName, index) {
  return `video/${encodeURIComponent(taskName)}/${index}`;
}

/** Abort the download and the playback of `video`. */
function unloadVideo(video) {
  video.removeAttribute("src");
  video.load();
}

/** Resolve to whether the browser decodes the first frame of a task's video, or to null after a timeout. */
export async function testVideoDecoding(taskName, index) {
  const video = createElement("video", { playsinline: true, preload: "auto" });
  video.muted = true;
  const isPlayable = await new Promise((resolve) => {
    video.onloadeddata = () => resolve(video.videoWidth > 0); // 0 if only the audio track is supported
    video.onerror = () => resolve(false);
    setTimeout(() => resolve(null), DECODING_TEST_TIMEOUT_MS);
    video.src = formatVideoPath(taskName, index);
    video.play().catch(() => {}); // iOS ignores `preload`.
  });
  unloadVideo(video);
  return isPlayable;
}

/** Create the view of a video task, which skips a video that cannot be played. See `createTaskView`. */
export function createVideoView({ name, task, messages, progress, logActivity, reportVideo }) {
  const video = createElement("video", { playsinline: true });
  const element = createElement("div", {}, video);
  const listeners = new AbortController();
  let isDrivePaused = null; // null until the first `setPaused`
  let isPlaying = false;
  let isPausedByParticipant = false;
  let consecutiveFailureCount = 0;

  function addVideoListener(type, listener) {
    video.addEventListener(type, listener, { signal: listeners.signal });
  }

  async function startPlayback() {
    if (isDrivePaused !== false || isPausedByParticipant || listeners.signal.aborted) {
      return;
    }
    try {
      await video.play();
    } catch (error) {
      // Before the first user gesture, browsers allow only muted playback. `skipVideo` handles a decoding error.
      if (error.name === "NotAllowedError" && !video.muted) {
        video.muted = true;
        await startPlayback();
      }
    }
  }

  function loadCurrentVideo() {
    isPlaying = false;
    video.src = `${formatVideoPath(name, progress.index % task.videos)}#t=${progress.positionS}`;
    startPlayback();
  }

  function loadNextVideo() {
    progress.index += 1;
    progress.positionS = 0;
    loadCurrentVideo();
  }

  function close() {
    listeners.abort();
    unloadVideo(video);
  }

  function skipVideo() {
    logActivity("failed", progress.index);
    reportVideo(progress.index % task.videos, false);
    consecutiveFailureCount += 1;
    if (consecutiveFailureCount < task.videos) {
      loadNextVideo();
    } else {
      close();
      element.replaceChildren(createElement("p", { class: "message" }, messages.no_video));
    }
  }

  addVideoListener("error", skipVideo);
  addVideoListener("loadedmetadata", () => video.videoWidth === 0 && skipVideo());
  addVideoListener("playing", () => {
    // Unlike `play`, this event follows the loading. It also follows each stall, which is not logged.
    if (!isPlaying && !video.paused) {
      isPlaying = true;
      isPausedByParticipant = false;
      consecutiveFailureCount = 0;
      logActivity("play", progress.index);
      reportVideo(progress.index % task.videos, true);
    }
  });
  addVideoListener("pause", () => {
    if (isPlaying) {
      isPlaying = false;
      isPausedByParticipant = !isDrivePaused && !video.ended;
      logActivity("pause", video.currentTime);
    }
  });
  addVideoListener("timeupdate", () => {
    if (video.readyState > HTMLMediaElement.HAVE_NOTHING) {
      progress.positionS = video.currentTime;
    }
  });
  addVideoListener("ended", () => {
    logActivity("ended", progress.index);
    loadNextVideo();
  });
  loadCurrentVideo();
  return {
    element,
    close,
    setPaused(isPaused) {
      if (isPaused === isDrivePaused) {
        return;
      }
      isDrivePaused = isPaused;
      video.controls = !isPaused;
      if (isPaused) {
        video.pause();
      } else {
        startPlayback();
      }
    },
  };
}
